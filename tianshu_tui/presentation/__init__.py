"""How protocol values are shown to the user, and how typed prompts are read. Engines and front ends share this."""
