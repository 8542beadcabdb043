from turbodev.cli import run

run()
