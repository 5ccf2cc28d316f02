# Deploys main to staging, then to production.
name: Deploy
on:
  push:
    branches: [main]
  workflow_dispatch: # finishes work that was waiting for messages to expire

permissions:
  contents: read

concurrency: deploy

jobs:
  staging:
    uses: ./.github/workflows/deploy-to.yml
    with:
      environment: staging
    secrets: inherit

  production:
    needs: staging
    uses: ./.github/workflows/deploy-to.yml
    with:
      environment: production
    secrets: inherit
