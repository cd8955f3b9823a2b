"""The web pages: rendered here, with every asset served from `static/`."""
