"""`python -m coalmine`."""

from coalmine.app.cli.main import main

main()
