"""The REST API, with a module for each kind of resource. It knows no HTTP server."""
