from duckflow.app.cli import main

main()
