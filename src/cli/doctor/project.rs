//! Checks that an environment can be built, for an empty project and for the person's own.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::checklist::{CheckStatus, Finding};
use crate::cli::context::Context;
use crate::config::{CommandChoice, RepoSettings};
use crate::environment::{EnvironmentRequest, Framework, RepoFiles, SetupError};
use crate::run::{Adjustments, Code, Diagnostic, EnvironmentFacts, Listing, Origin};
use crate::runner::CommandDefinition;
use crate::sandbox::Sandbox;

const EMPTY_TREE: &str = "4b825dc642cb6eb9a060e54bf8d69288fbee4904";

/// Of pytest's output, the lines that are shown.
const LAST_LINES: usize = 15;

/// An empty project needs an interpreter, uv and the index, and nothing else.
pub(super) async fn check_python(context: &Context, sandbox: &Sandbox) -> Result<Finding> {
    let scratch = context.scratch()?;
    let (empty, workspace) = (tempfile::tempdir_in(&scratch)?, tempfile::tempdir_in(&scratch)?);
    let wanted = EnvironmentRequest {
        repo_key: "doctor",
        tree: &EMPTY_TREE.parse()?,
        tree_dir: empty.path(),
        listing: &Listing::default(),
        settings: &RepoSettings::default(),
        targets: &[],
        with: &[],
        description: None,
        adjustments: &Adjustments::default(),
        shareable: true,
        timeout: Duration::from_secs(context.settings.caps().setup_seconds),
    };
    let (facts, _) = collect(context, sandbox, &wanted, workspace.path()).await?;
    Ok(Finding::new(CheckStatus::Ok, format!("Python {} runs pytest in the sandbox", facts.python)))
}

pub(super) async fn check_repository(context: &Context, sandbox: &Sandbox, named: Option<&Path>) -> Result<Finding> {
    let dir = named.unwrap_or(Path::new("."));
    if named.is_none() && context.work_tree(dir).await.is_err() {
        return Ok(Finding::new(CheckStatus::Skipped, "There is none here.").next_step("Name one with --repo DIR."));
    }
    let (work_tree, commit) = context.head(dir).await?;
    let (repo, scratch, path) =
        (context.repo(&work_tree, &commit).await?, context.scratch()?, work_tree.root().to_owned());
    let tree = repo.tree_of(&commit).await?;
    let listing = repo.listing(&tree).await?;
    let (pristine, workspace) = (tempfile::tempdir_in(&scratch)?, tempfile::tempdir_in(&scratch)?);
    tokio::try_join!(repo.checkout(&tree, pristine.path()), repo.checkout(&tree, workspace.path()))?;
    let settings = RepoSettings::read(&listing, &|path| std::fs::read(pristine.path().join(path)).ok())?;
    let description = repo.nearest_tag().await?;
    let wanted = EnvironmentRequest {
        repo_key: &Origin::Local { path }.repo_key(),
        tree: &tree,
        tree_dir: pristine.path(),
        listing: &listing,
        settings: &settings,
        targets: &[],
        with: &[],
        description: description.as_ref(),
        adjustments: &Adjustments::default(),
        shareable: true,
        timeout: Duration::from_secs(context.settings.caps().lowered_by(&settings.caps).setup_seconds),
    };
    if let Some(choice) = &settings.command {
        return set_up_for(choice, context, sandbox, &wanted).await;
    }
    let (facts, trouble) = collect(context, sandbox, &wanted, workspace.path()).await?;

    let packages = facts.packages.len();
    let built = format!(
        "{}: its last commit builds, with Python {} and {packages} packages",
        work_tree.root().display(),
        facts.python
    );
    let runner = Vec::from_iter(facts.runner.map(|runner| format!("Its tests are run by {runner}.")));
    let message = [vec![built], runner, facts.notes].concat().join("\n");
    Ok(match trouble {
        None if !facts.missing_services.is_empty() => Finding::new(CheckStatus::Warning, message)
            .next_step(format!("Install the system's package {}.", facts.missing_services.join(" and "))),
        None => Finding::new(CheckStatus::Ok, message),
        Some(trouble) => Finding::new(CheckStatus::Warning, format!("{message}\n{trouble}")).next_step(
            "If a module is missing, add `requirements = [\"NAME\"]` under `[tool.grappy]` in pyproject.toml.",
        ),
    })
}

/// The command itself is not run: it may well fail, and take minutes to.
async fn set_up_for(
    choice: &CommandChoice,
    context: &Context,
    sandbox: &Sandbox,
    wanted: &EnvironmentRequest<'_>,
) -> Result<Finding> {
    let (settings, read) = (wanted.settings, |path: &str| std::fs::read(wanted.tree_dir.join(path)).ok());
    let tree = RepoFiles { listing: wanted.listing, read: &read };
    let command = choice.resolve(tree, settings.project_dir.as_deref().unwrap_or_default())?;
    let definition = CommandDefinition::read(&command.line, settings, tree);
    let sandbox = settings.image.as_ref().map_or(sandbox.clone(), |image| sandbox.with_image(image));
    let tools = context
        .environments()?
        .prepare_tools(&sandbox, wanted, tree, |programs| definition.mentions(programs))
        .await
        .map_err(with_hint)?;
    let found = tools.facts().toolchains.iter().map(|toolchain| format!(", with {toolchain}")).collect::<String>();
    Ok(Finding::new(CheckStatus::Ok, format!("The last commit is set up for `{}`{found}", command.line)))
}

/// Builds the environment and has pytest collect the tests. Tests that cannot be collected need not stop a run on
/// others, so they are returned as text.
pub(super) async fn collect(
    context: &Context,
    sandbox: &Sandbox,
    wanted: &EnvironmentRequest<'_>,
    workspace: &Path,
) -> Result<(EnvironmentFacts, Option<String>)> {
    let sandbox = wanted.settings.image.as_ref().map_or(sandbox.clone(), |image| sandbox.with_image(image));
    let environment = context.environments()?.prepare(&sandbox, wanted).await.map_err(with_hint)?;
    if environment.tests().command.framework != Framework::Pytest {
        return Ok((environment.facts().clone(), None));
    }
    environment.prepare_checkout(workspace, &[]).await.map_err(with_hint)?;
    let mut pytest = environment.python(workspace, wanted.timeout);
    pytest.args.extend(["-m", "pytest", "--collect-only", "-qq", "--tb=line", "--color=no"].map(String::from));
    pytest.args.extend(wanted.settings.pytest_args.iter().cloned());
    let finished = sandbox.run(&pytest).await?;

    let output = String::from_utf8_lossy(&finished.output);
    let lines: Vec<_> = output.lines().filter(|line| !line.trim().is_empty()).collect();
    let ending = lines[lines.len().saturating_sub(LAST_LINES)..].join("\n");
    let trouble = match finished.exit_code {
        0 => None,
        2 => Some(format!("Some tests cannot be collected:\n{ending}")),
        5 => Some("pytest finds no test.".to_owned()),
        code => {
            let next_step = "Fix pytest's configuration, or add what it lacks with `requirements = [...]` under \
                             `[tool.grappy]` in pyproject.toml.";
            let cause = Diagnostic::new(
                Code::RunnerDidNotStart,
                format!("pytest does not start (exit code {code})."),
                next_step,
            );
            return Err(cause.with_detail(ending).into());
        }
    };
    Ok((environment.facts().clone(), trouble))
}

fn with_hint(error: SetupError) -> Diagnostic {
    match error {
        SetupError::Project(cause) => cause,
        SetupError::Infrastructure(error) => Diagnostic::new(
            Code::Infrastructure,
            format!("{error:#}"),
            "Check that this user can install packages with pip, then try again.",
        ),
    }
}
