# docs/maintain/patches.md describes it. It never publishes.
name: Bump

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions: {}

concurrency:
  group: bump

jobs:
  # It runs code that nobody here has read, so it has no token that writes.
  try:
    name: Try upstream's newest build
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    permissions:
      contents: read
    outputs:
      tag: ${{ steps.newest.outputs.tag }}
      tried: ${{ steps.kept.outputs.artifact-id != '' }}
    steps:
      - uses: actions/checkout@d23441a48e516b6c34aea4fa41551a30e30af803 # v6.1.0
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - id: newest
        run: |
          tag=$(invoke newest)
          { echo "tag<<END"; echo "$tag"; echo END; } >> "$GITHUB_OUTPUT"
      # A conflict or a failed gate leaves a summary too, and a commit that is a pin leaves none.
      - if: steps.newest.outputs.tag
        timeout-minutes: 75
        env:
          TAG: ${{ steps.newest.outputs.tag }}
        run: |
          invoke bump "$TAG" --executor native --summary outcome/summary.md || test -f outcome/summary.md
          if [ -d outcome ]; then cp -r matrix.yaml patches outcome/; fi
      - id: kept
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: outcome
          path: outcome
          if-no-files-found: ignore
      - if: failure()
        uses: ./.github/actions/keep-logs
        with:
          name: bump

  propose:
    name: Open or update the pull request
    needs: try
    if: needs.try.outputs.tried == 'true'
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write # for its branch
      pull-requests: write # for the pull request
    env:
      TITLE: Follow llama.cpp to ${{ needs.try.outputs.tag }}
      BRANCH: bump/upstream
      BOT: mtpfarm bump
    steps:
      - uses: actions/checkout@d23441a48e516b6c34aea4fa41551a30e30af803 # v6.1.0
        with:
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: outcome
          path: outcome
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          cp -r outcome/matrix.yaml outcome/patches .
          git add matrix.yaml patches
          git -c user.name="$BOT" -c user.email=mtpfarm@example.invalid \
            commit --allow-empty --message "$TITLE"
          gh auth setup-git
          # A branch that someone has worked on keeps their commits.
          last=""
          if git fetch origin "$BRANCH"; then last=$(git rev-parse FETCH_HEAD); fi
          if [ -z "$last" ] || [ "$(git log -1 --format=%cn "$last")" = "$BOT" ]; then
            git push --force-with-lease="$BRANCH:$last" origin "HEAD:refs/heads/$BRANCH"
          else
            printf '\nThe branch has commits of yours, so it was left as it is.\n' >> outcome/summary.md
          fi
          number=$(gh pr list --head "$BRANCH" --json number,isCrossRepository \
            --jq 'map(select(.isCrossRepository | not))[0].number // empty')
          if [ -n "$number" ]; then
            gh pr edit "$number" --title "$TITLE" --body-file outcome/summary.md
          else
            gh pr create --head "$BRANCH" --title "$TITLE" --body-file outcome/summary.md
          fi
