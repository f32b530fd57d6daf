//! Imports models into Inferry's IR through rule tables.
