"""How the app looks: its layout, colours and glyphs."""
