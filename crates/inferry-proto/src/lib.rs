//! Protobuf types for Inferry's IR, its rule tables and the model formats it reads.
