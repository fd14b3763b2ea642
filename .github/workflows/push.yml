name: push
on:
  push:
  pull_request:
permissions:
  contents: read
concurrency:
  group: push-${{ github.ref }}
  cancel-in-progress: true
jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/setup
      - run: .ci/run
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: failures
          path: build/failures
          if-no-files-found: ignore
