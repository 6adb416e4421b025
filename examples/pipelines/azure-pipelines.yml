# azure-pipelines.yml, for a fleet file that contains:
#
#   backend: azblob://fleet-state?storage_account=acmefleet
#   secretsProvider: azurekeyvault://acme.vault.azure.net/keys/fluxfleet
#   waves: [{name: dev, select: env=dev}, {name: prod, select: env=prod, approval: true}]
#
# The service connections use workload identity federation, so no secret is stored. The environment "prod" has
# an approval check. In Azure Repos, a branch policy starts this pipeline for pull requests.
trigger:
  batch: true
  branches:
    include: [main]

pool:
  vmImage: ubuntu-latest

variables:
  install: GOBIN=$(Agent.TempDirectory) go install github.com/fluxfleet/fluxfleet/cmd/fluxfleet@main # replace main with a fixed commit or tag
  FLUXFLEET_ACTOR: $(Build.RequestedFor)
  CI: "true"

stages:
  - stage: plan
    condition: eq(variables['Build.Reason'], 'PullRequest')
    jobs:
      - job: plan
        steps:
          - bash: $(install) && echo "##vso[task.prependpath]$(Agent.TempDirectory)"
          - task: AzureCLI@2
            inputs:
              azureSubscription: fleet-plan
              scriptType: bash
              scriptLocation: inlineScript
              inlineScript: |
                trap 'echo "##vso[task.uploadsummary]$PWD/plan.md"' EXIT
                fluxfleet plan --revision platform="$BUILD_SOURCEVERSION" -o markdown > plan.md # the merge commit

  - stage: dev
    dependsOn: []
    condition: ne(variables['Build.Reason'], 'PullRequest')
    jobs:
      - job: dev
        steps:
          - bash: $(install) && echo "##vso[task.prependpath]$(Agent.TempDirectory)"
          - task: AzureCLI@2
            name: rollout
            inputs:
              azureSubscription: fleet-rollout
              scriptType: bash
              scriptLocation: inlineScript
              inlineScript: |
                set -e
                fluxfleet rollout -o json > status.json || [ $? -eq 3 ] # exit code 3 means that the run is waiting
                waiting=`jq -r '.run | select(.state == "awaiting-approval") | .id' status.json`
                echo "##vso[task.setvariable variable=waiting;isOutput=true]$waiting"
                fluxfleet plan -o markdown > plan.md
                echo "##vso[task.uploadsummary]$PWD/plan.md"

  - stage: prod
    dependsOn: dev
    condition: and(succeeded(), ne(dependencies.dev.outputs['dev.rollout.waiting'], ''))
    variables:
      RUN: $[ stageDependencies.dev.dev.outputs['rollout.waiting'] ]
    jobs:
      - deployment: prod
        environment: prod
        strategy:
          runOnce:
            deploy:
              steps:
                - checkout: self
                - bash: $(install) && echo "##vso[task.prependpath]$(Agent.TempDirectory)"
                - task: AzureCLI@2
                  inputs:
                    azureSubscription: fleet-rollout
                    scriptType: bash
                    scriptLocation: inlineScript
                    inlineScript: |
                      set -e
                      fluxfleet approve prod --run "$RUN"
                      fluxfleet rollout
