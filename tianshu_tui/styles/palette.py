"""The text styles. They use only the terminal's own colours, so that they suit a light or a dark theme."""

from rich.style import Style

PLAIN = Style()
DIM = Style(dim=True)
BOLD = Style(bold=True)
ITALIC = Style(italic=True)
STRUCK = Style(strike=True)
CURSOR = Style(reverse=True)

ACCENT = Style(color="cyan")
GOOD = Style(color="green")
WARNING = Style(color="yellow")
BAD = Style(color="red")

KEY = ACCENT + BOLD
HEADING = Style(color="bright_blue", bold=True)
LINK = Style(color="bright_blue", underline=True)
THOUGHT = DIM + ITALIC
SELECTED = Style(color="default", reverse=True, dim=False)
MATCH = Style(color="yellow", bold=True, underline=True, dim=False)

# The keys are Pygments token types. A type that is missing gets its parent's style.
SYNTAX = {
    "Comment": DIM + ITALIC,
    "Comment.Preproc": Style(color="magenta"),
    "Generic.Deleted": BAD,
    "Generic.Heading": BOLD,
    "Generic.Inserted": GOOD,
    "Generic.Prompt": DIM,
    "Generic.Subheading": ACCENT,
    "Keyword": Style(color="magenta"),
    "Keyword.Constant": WARNING,
    "Keyword.Type": ACCENT,
    "Literal.Number": WARNING,
    "Literal.String": GOOD,
    "Name.Attribute": ACCENT,
    "Name.Builtin": ACCENT,
    "Name.Class": Style(color="bright_blue"),
    "Name.Decorator": WARNING,
    "Name.Function": Style(color="bright_blue"),
    "Name.Tag": Style(color="bright_blue"),
    "Name.Variable": ACCENT,
    "Operator.Word": Style(color="magenta"),
}

TONES = {"plain": PLAIN, "good": GOOD, "fair": WARNING, "poor": BAD}
