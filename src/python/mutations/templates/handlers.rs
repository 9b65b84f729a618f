//! Edits that the exception suggests: catch it, raise the one that is wanted, import the name that is missing.

use std::sync::LazyLock;

use regex::Regex;
use ruff_python_ast::helpers::is_docstring_stmt;
use ruff_python_ast::{ExceptHandler, Expr, Stmt};
use ruff_text_size::Ranged;

use super::scope::{Ingredients, Spot};
use super::{Mutation, Site, guards, is_simple};
use crate::pattern::pattern;
use crate::python::is_standard_module;
use crate::python::source::{LineStarts, TextEdit};

/// As pytest and unittest say it.
static NOT_RAISED: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"DID NOT RAISE (?:<class ')?(?:\w+\.)*(\w+)|\A(\w+) not raised"));

impl Site<'_> {
    pub(super) fn widen_handlers(&mut self, spot: &Spot) {
        let (Stmt::Try(attempt), Some(class)) = (spot.statement, spot.file.exception()) else { return };
        for ExceptHandler::ExceptHandler(handler) in &attempt.handlers {
            match handler.type_.as_deref() {
                Some(Expr::Tuple(caught)) => self.append_to(&caught.elts, class, 2),
                Some(caught) => self.put(caught, format!("({}, {class})", self.source(caught)), 2),
                None => {}
            }
        }
    }

    pub(super) fn handle(&mut self, spot: &Spot) {
        let Some(class) = spot.file.exception() else { return };
        if let Stmt::Raise(raise) = spot.statement {
            let Some(Expr::Call(call)) = raise.exc.as_deref() else { return };
            for other in spot.file.raised.iter().chain(&["ValueError", "TypeError"]) {
                self.put(&*call.func, *other, 3);
            }
        } else if let Some(margin) = spot.margin.filter(|_| is_simple(spot.statement) && spot.function.is_some()) {
            let (body, step) = (self.indented(spot), spot.step());
            for (exit, extra) in guards::exits(spot).into_iter().chain([("pass".to_owned(), 1)]) {
                let lines = ["try:".to_owned(), body.clone(), format!("except {class}:"), format!("{step}{exit}")];
                self.put(spot.statement, lines.join(&format!("{}{margin}", spot.file.newline)), 6 + extra);
            }
        }
    }
}

/// The statement that refuses a value, if the test failed for want of an exception.
pub(super) fn expected_raise(file: &Ingredients, subject: &str) -> Option<String> {
    let found = NOT_RAISED.captures(&file.failure.message)?;
    let class = found.get(1).or(found.get(2))?.as_str();
    Some(format!("raise {class}(f\"invalid {}: {{{subject}!r}}\")", subject.rsplit('.').next()?))
}

pub(super) fn missing_import(body: &[Stmt], file: &Ingredients, starts: &LineStarts) -> Option<Mutation> {
    let name = file.failure.message.split('\'').nth(1).filter(|_| file.failure.is_a("NameError"))?;
    let is_preamble = |statement: &&Stmt| match statement {
        Stmt::ImportFrom(it) => it.module.as_deref() == Some("__future__"),
        Stmt::Import(it) => it.names.first().is_some_and(|first| first.name.as_str() < name),
        _ => is_docstring_stmt(statement),
    };
    let last = body.iter().take_while(is_preamble).last();
    let (at, text) = match last {
        Some(last) => {
            let rest = file.text[last.end().to_usize()..].find(['\r', '\n'])?;
            (last.end().to_usize() + rest, format!("{}import {name}", file.newline))
        }
        None => (body.first()?.start().to_usize(), format!("import {name}{}", file.newline)),
    };
    is_standard_module(name).then(|| Mutation {
        edit: TextEdit { range: at..at, text },
        line: last.map_or(1, |last| starts.line_at(last.end())),
        from: String::new(),
        to: format!("import {name}"),
        cost: 0,
    })
}
