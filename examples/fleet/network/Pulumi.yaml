name: network
description: A stand-in for the stack that creates your real network
runtime: go
