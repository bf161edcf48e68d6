from tests.app.sitting import Sitting
from tests.support.model import stream
from tianshu_tui.app import TianshuApp
from tianshu_tui.engine.factory import engine_for
from tianshu_tui.engine.options import Options
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.server import accounts, ledger


async def test_the_status_bar_follows_the_balance_down_to_the_minimum_and_up_again(model, serve, project, monkeypatch):
    server = serve()
    monkeypatch.setenv("TIANSHU_URL", server.url)
    monkeypatch.setenv("TIANSHU_TOKEN", server.add_user("ada", 10.25))
    usage = {"prompt_tokens": 1000, "completion_tokens": 249_500}
    model.will(stream({"choices": [{"delta": {"content": "Hi."}, "finish_reason": "stop"}], "usage": usage}, "[DONE]"))
    app = TianshuApp(lambda: engine_for(Options(folder=project, remote=True, mode=Mode.BYPASS, full_screen=True)))

    async with app.run_test(size=(80, 24)) as pilot:
        user = Sitting(pilot)
        await user.sees("ada $10.25")
        user.sends("Hello")
        await user.sees("ada $9.75")
        user.sends("Go on")
        await user.sees("Your balance is $9.75")

        ada = server.database.transact(accounts.named, "ada")
        server.database.transact(ledger.credit, ada.id, ledger.to_nanodollars(5))
        user.sends("/credits")
        await user.sees(f"ada has $14.75. Your usage is at {server.url}/credits")
        await user.sees("ada $14.75")
        await user.quits()
