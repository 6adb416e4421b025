# .github/workflows/fleet.yml, for a fleet file that contains:
#
#   backend: s3://acme-fleet-state?region=eu-west-1
#   secretsProvider: awskms://alias/fluxfleet?region=eu-west-1
#   waves: [{name: dev, select: env=dev}, {name: prod, select: env=prod, approval: true}]
#
# The roles trust GitHub's OIDC provider, so no secret is stored. The environment "prod" has required reviewers.
name: fleet

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read
  id-token: write

concurrency: fleet-${{ github.ref }}

env:
  FLUXFLEET: github.com/fluxfleet/fluxfleet/cmd/fluxfleet@main # replace main with a fixed commit or tag
  FLUXFLEET_ACTOR: ${{ github.actor }}

jobs:
  # A pull request from a fork gets no role and no secret, and render needs neither.
  lint:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    permissions:
      contents: read
    steps:
      - &checkout
        uses: actions/checkout@v5
      - &go
        uses: actions/setup-go@v6
        with: {go-version: "1.26", cache-dependency-path: .github/workflows/fleet.yml}
      - &install
        run: go install "$FLUXFLEET"
      - run: fluxfleet render

  plan:
    if: github.event_name == 'pull_request' && !github.event.pull_request.head.repo.fork
    runs-on: ubuntu-latest
    permissions:
      contents: read
      id-token: write
      pull-requests: write
    steps:
      - *checkout
      - *go
      - *install
      - uses: aws-actions/configure-aws-credentials@v5
        with: {role-to-assume: "arn:aws:iam::012345678901:role/fleet-plan", aws-region: eu-west-1}
      - run: fluxfleet plan --revision platform="$COMMIT" -o markdown > plan.md
        env:
          COMMIT: ${{ github.sha }} # the merge commit
      - if: ${{ !cancelled() }}
        run: test ! -s plan.md || gh pr comment "$NUMBER" --body-file plan.md --edit-last --create-if-none
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.number }}

  dev:
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    outputs:
      waiting: ${{ steps.rollout.outputs.waiting }}
    steps:
      - *checkout
      - *go
      - *install
      - &sign-in
        uses: aws-actions/configure-aws-credentials@v5
        with: {role-to-assume: "arn:aws:iam::012345678901:role/fleet-rollout", aws-region: eu-west-1}
      - id: rollout
        run: |
          fluxfleet rollout -o json > status.json || [ $? -eq 3 ] # exit code 3 means that the run is waiting
          echo "waiting=$(jq -r '.run | select(.state == "awaiting-approval") | .id' status.json)" >> "$GITHUB_OUTPUT"
      - if: steps.rollout.outputs.waiting != ''
        run: fluxfleet plan -o markdown >> "$GITHUB_STEP_SUMMARY"

  prod:
    needs: dev
    if: needs.dev.outputs.waiting != ''
    runs-on: ubuntu-latest
    environment: prod
    steps:
      - *checkout
      - *go
      - *install
      - *sign-in
      - run: |
          fluxfleet approve prod --run "$RUN"
          fluxfleet rollout
        env:
          RUN: ${{ needs.dev.outputs.waiting }}
