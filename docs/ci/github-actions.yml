# A nightly campaign on eight runners. Copy it to .github/workflows/.
name: campaign

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: cargo build --release --locked
      - uses: actions/upload-artifact@v4
        with:
          name: zoosim
          path: target/release/zoosim

  shard:
    needs: build
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [0, 1, 2, 3, 4, 5, 6, 7]
    env:
      SHARD: ${{ matrix.shard }}
      SHARDS: ${{ strategy.job-total }}
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: zoosim
      # Each night takes a fresh million seeds. A broken guarantee (status 1) is left to the merge.
      - run: |
          chmod +x zoosim
          mkdir zoosim-out
          first=$((GITHUB_RUN_NUMBER * 1000000))
          ./zoosim run --seeds "$first..$((first + 1000000))" --shard "$SHARD/$SHARDS" \
            --json > "zoosim-out/shard-$SHARD.json" || test $? -eq 1
      - uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.shard }}
          path: zoosim-out

  merge:
    needs: shard
    runs-on: ubuntu-latest
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: zoosim
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          path: zoosim-out
          merge-multiple: true
      - run: |
          chmod +x zoosim
          ./zoosim merge zoosim-out/shard-*.json --junit zoosim-out/junit.xml \
            --html zoosim-out/campaign.html
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: results
          path: zoosim-out
