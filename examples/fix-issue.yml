# A workflow that hands an issue to Belay when a maintainer labels it. Copy it to .github/workflows.
name: Fix an issue
on:
  issues:
    types: [labeled]

permissions:
  contents: read

jobs:
  fix:
    if: github.event.label.name == 'belay'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: npm ci
      - id: belay
        uses: ./ # In your repository: OWNER/belay@COMMIT
        with:
          task: |
            Fix this issue: ${{ github.event.issue.title }}

            ${{ github.event.issue.body }}
          verify: npm test
          max-cost: 2
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
      - if: steps.belay.outputs.changed == 'true'
        uses: actions/upload-artifact@v5
        with:
          path: ${{ steps.belay.outputs.patch }}
