"""What is particular to reading the web: which addresses may be reached, and pages as Markdown."""
