"""Several views of a text, and cleaning it of HTML and boilerplate."""
