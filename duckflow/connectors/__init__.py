"""Other systems: databases, streams and object stores. Each is loaded only when it is used."""
