"""How the app looks: layout in `app.tcss`, styles in `palette`, symbols in `glyphs`, and the optional `themes`."""
