"""The wording, keys and prompt syntax that engines and front ends share. Each file stands alone."""
