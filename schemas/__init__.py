"""The Avro schemas of the topics, installed as the package goowe_schemas."""
