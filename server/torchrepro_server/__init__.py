"""The SQL store, the HTTP API and the web pages."""
