"""What the transcript's keys do, wherever the focus is."""

from tianshu_tui.screens.session import SessionScreen
from tianshu_tui.widgets.reader import Reader


async def act_on_transcript(session: SessionScreen, action: str) -> None:
    match action:
        case "expand":
            session.transcript.toggle_all()
        case "copy":
            session.transcript.copy_last_answer()
        case "unselect":
            session.transcript.unselect()
        case "search":
            (await _reader(session)).search()
        case "browse":
            (await _reader(session)).browse()


async def _reader(session: SessionScreen) -> Reader:
    if not isinstance(reader := session.focused, Reader):
        reader = Reader(session.transcript, session.give_back_keys)
        await session.mount(reader, after=session.transcript)
        session.set_focus(reader, scroll_visible=False)
    return reader
