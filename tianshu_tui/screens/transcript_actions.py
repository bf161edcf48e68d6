"""Runs the transcript's key bindings, whichever widget has the focus."""

from tianshu_tui.screens.session import SessionScreen
from tianshu_tui.widgets.browse_bar import BrowseBar


async def run_transcript_action(session: SessionScreen, action: str) -> None:
    match action:
        case "expand":
            session.transcript.toggle_all()
        case "copy":
            session.transcript.copy_last_answer()
        case "unselect":
            session.transcript.clear_selected_text()
        case "search":
            (await _browse_bar(session)).search()
        case "browse":
            (await _browse_bar(session)).browse()


async def _browse_bar(session: SessionScreen) -> BrowseBar:
    if not isinstance(bar := session.focused, BrowseBar):
        bar = BrowseBar(session.transcript, session.restore_focus)
        await session.mount(bar, after=session.transcript)
        session.set_focus(bar, scroll_visible=False)
    return bar
