# Runs the golden cases on each pull request, and fails on a regression.
# Set the repository variable COALMINE_GIT_URL to the git URL that you installed Coalmine from. Add @COMMIT to pin it.
name: Coalmine gate

on:
  pull_request:

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install Coalmine
        env:
          COALMINE_GIT_URL: ${{ vars.COALMINE_GIT_URL }}
        run: pip install "git+${COALMINE_GIT_URL:?set this repository variable to the git URL of Coalmine}"
      # Install your agent's own dependencies here.
      - name: Gate
        # env:
        #   OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: coalmine gate --markdown "$GITHUB_STEP_SUMMARY"
