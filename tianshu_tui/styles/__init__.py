"""How the app looks: layout in `app.tcss`, styles in `palette` and `tints`, symbols in `glyphs`, and `themes`."""
