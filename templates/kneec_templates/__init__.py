"""The Jinja templates. A package, so that a wheel and an editable install both find them."""
