# Fails when a broker no longer matches main.
name: Drift
on:
  schedule:
    - cron: "17 6 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  drift:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        environment: [staging, production]
    environment: ${{ matrix.environment }}-read
    steps:
      - uses: actions/checkout@v4
      - uses: warren/warren@main
        with:
          command: plan
          path: topology
          var-file: values/${{ matrix.environment }}.yaml
          title: ${{ matrix.environment }}
          fail-on-changes: true
        env:
          WARREN_URL: ${{ secrets.WARREN_URL }}
