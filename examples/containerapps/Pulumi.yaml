name: containerapps
runtime: go
description: Two Container Apps environments that pull from Git, where prod deploys only commits that were healthy in dev
