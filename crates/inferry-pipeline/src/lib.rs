//! Text pipelines for Inferry, from raw text to answers.
