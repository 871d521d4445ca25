"""The routes. Each module defines a `router`, which `create_app` includes."""
