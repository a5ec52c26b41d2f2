name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: write
jobs:
  release:
    runs-on: ubuntu-latest
    env:
      VERSION: ${{ github.ref_name }}
      REPOSITORY: ${{ github.server_url }}/${{ github.repository }}
    steps:
    - uses: actions/checkout@v5
    - uses: actions/setup-go@v6
      with:
        go-version-file: go.mod
    - run: make test
    - run: go run golang.org/x/vuln/cmd/govulncheck@v1.10.0 ./...
    - run: make dist images
    - name: Push the images
      env:
        USERNAME: ${{ secrets.REGISTRY_USERNAME }}
        PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
      run: |
        go install github.com/google/go-containerregistry/cmd/crane@v0.22.1
        while read -r layout image; do
          crane auth login "${image%%/*}" --username "$USERNAME" --password-stdin <<<"$PASSWORD"
          crane push --index "$layout" "$image"
        done <dist/images.txt
    - name: Publish the archives and the krew manifest
      env:
        GH_TOKEN: ${{ github.token }}
      run: gh release create "$VERSION" --verify-tag --notes-file CHANGELOG.md dist/kubectl-secgroups_* dist/checksums.txt dist/secgroups.yaml
