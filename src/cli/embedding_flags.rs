//! The settings of the embeddings endpoint.

use std::time::Duration;

use secrecy::SecretString;

use crate::model::EmbeddingSettings;

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Embeddings")]
pub struct EmbeddingFlags {
    /// A model that lets triage search by meaning too [default: none, and BM25 alone]
    #[arg(long, env = "GRAPPY_EMBEDDINGS_MODEL", value_name = "NAME")]
    embeddings_model: Option<String>,

    /// The base of its OpenAI-compatible API
    #[arg(long, env = "GRAPPY_EMBEDDINGS_URL", value_name = "URL")]
    embeddings_url: Option<String>,

    /// The key for that address
    #[arg(long, env = "GRAPPY_EMBEDDINGS_KEY", value_name = "KEY")]
    pub embeddings_key: Option<SecretString>,

    /// The cosine from which a passage may be cited [default: none, and embeddings only change the order]
    #[arg(long, env = "GRAPPY_EMBEDDINGS_FLOOR", value_name = "COSINE")]
    embeddings_floor: Option<f64>,
}

impl EmbeddingFlags {
    pub fn settings(&self) -> EmbeddingSettings {
        EmbeddingSettings {
            model: self.embeddings_model.clone(),
            url: self.embeddings_url.clone(),
            key: self.embeddings_key.clone(),
            floor: self.embeddings_floor,
            first_wait: Duration::from_millis(250),
        }
    }
}
