from qq.cli.main import main

main()
