from tianshu_tui.cli import main

main()
