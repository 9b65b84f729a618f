//! A person at the dashboard, over plain HTTP: cookies are kept, and redirects are followed only when asked.

use std::collections::BTreeMap;
use std::sync::Mutex;

use regex::Regex;
use reqwest::header::{self, HeaderMap};
use reqwest::{Client, RequestBuilder, Response, Url, redirect};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

pub struct Visitor {
    site: Url,
    pub cookies: Mutex<BTreeMap<String, String>>,
    client: Client,
    runtime: Runtime,
}

#[derive(Debug)]
pub struct Seen {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Visitor {
    pub fn at(site: &str) -> Self {
        let client = super::loopback::client_builder().redirect(redirect::Policy::none());
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        Self { site: site.parse().unwrap(), cookies: Mutex::default(), client: client.build().unwrap(), runtime }
    }

    pub fn signed_in(site: &str, login: &str) -> Self {
        let visitor = Self::at(site);
        assert_eq!(visitor.get(&visitor.authorize("/", login)).leads_to(), "/");
        visitor
    }

    /// The same browser, at another server behind the same name.
    pub fn moved_to(&self, site: &str) -> Self {
        Self { cookies: Mutex::new(self.cookies.lock().unwrap().clone()), ..Self::at(site) }
    }

    /// Goes to GitHub and agrees there. Gives the way back.
    pub fn authorize(&self, to: &str, login: &str) -> String {
        let github = self.get(&format!("/auth/sign-in?to={to}")).leads_to();
        self.send(&github, &[], Some(&[("login", login)])).leads_to()
    }

    pub fn get(&self, path: &str) -> Seen {
        self.send(path, &[], None)
    }

    /// With the token that the dashboard's own forms hold.
    pub fn submit(&self, path: &str, fields: &[(&str, &str)]) -> Seen {
        self.send(path, &[], Some(&[fields, &[("form_token", &self.form_token())]].concat()))
    }

    pub fn form_token(&self) -> String {
        self.get("/settings").field("form_token")
    }

    pub fn send(&self, path: &str, headers: &[(&str, &str)], form: Option<&[(&str, &str)]>) -> Seen {
        let request = headers.iter().fold(self.request(path, form), |it, (name, value)| it.header(*name, *value));
        self.finish(self.runtime.block_on(async { request.send().await }).unwrap())
    }

    /// Returns at the head of the answer.
    pub fn listen(&self, path: &str) -> Response {
        self.runtime.block_on(async { self.request(path, None).send().await }).unwrap()
    }

    /// Returns once a stream has said these words, or has ended.
    pub fn hear(&self, path: &str, words: &str) {
        let (mut stream, mut heard) = (self.listen(path), String::new());
        while let Some(bytes) = self.runtime.block_on(stream.chunk()).unwrap() {
            heard += &String::from_utf8_lossy(&bytes);
            if heard.contains(words) {
                return;
            }
        }
    }

    pub fn finish(&self, response: Response) -> Seen {
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        for line in headers.get_all(header::SET_COOKIE) {
            let cookie = cookie::Cookie::parse(line.to_str().unwrap()).unwrap();
            let mut cookies = self.cookies.lock().unwrap();
            cookies.insert(cookie.name().to_owned(), cookie.value().to_owned());
            cookies.retain(|_, value| !value.is_empty());
        }
        Seen { status, headers, text: self.runtime.block_on(response.text()).unwrap() }
    }

    fn request(&self, path: &str, form: Option<&[(&str, &str)]>) -> RequestBuilder {
        let url = self.site.join(path).unwrap();
        let cookies: Vec<_> = self.cookies.lock().unwrap().iter().map(|(name, it)| format!("{name}={it}")).collect();
        let request = match form {
            Some(fields) => (self.client.post(url).body(serde_urlencoded::to_string(fields).unwrap()))
                .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded"),
            None => self.client.get(url),
        };
        request.header(header::COOKIE, cookies.join("; "))
    }
}

impl Seen {
    #[track_caller]
    pub fn says(&self, status: u16, words: &str) -> &Self {
        assert!(self.status == status && self.text.contains(words), "{} {}", self.status, self.text);
        self
    }

    #[track_caller]
    pub fn leads_to(&self) -> String {
        self.says(303, "").header("location").to_owned()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.says(200, "").text).unwrap()
    }

    /// The value of the first field with this name.
    #[track_caller]
    pub fn field(&self, name: &str) -> String {
        let found = Regex::new(&format!(r#"name="{name}" value="([^"]*)""#)).unwrap().captures(&self.text);
        found.unwrap_or_else(|| panic!("no `{name}` in {}", self.text))[1].to_owned()
    }
}
