name: Release

on:
  push:
    tags: ["v*"]
  # Builds and tests, but publishes nothing.
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          - { target: x86_64, runner: ubuntu-24.04 }
          - { target: aarch64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 20
    env:
      EXECUTABLE: ${{ github.workspace }}/dist/rivulet-${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          # The upgrade test builds earlier releases from their commits.
          fetch-depth: 0
      - uses: denoland/setup-deno@v2
        with:
          deno-version: 2.9.6
      - name: Compile
        run: deno task compile --no-fallback --target ${{ matrix.target }} "$EXECUTABLE"
      - name: Compare the version with the tag
        if: github.event_name == 'push'
        run: test "v$("$EXECUTABLE" --version)" = "$GITHUB_REF_NAME"
      - name: Check that it can be loaded with 16 KB pages
        if: matrix.target == 'aarch64'
        run: deno run -A scripts/check_page_size.ts "$EXECUTABLE"
      - name: Serve, produce, consume, open the console and stop
        run: deno test -A --no-check tests/interop/install_test.ts --filter "the executable"
      - name: Open the data of earlier releases
        run: deno test -A --no-check tests/interop/upgrade_data_test.ts
      - uses: actions/upload-artifact@v4
        with:
          name: rivulet-${{ matrix.target }}
          path: ${{ env.EXECUTABLE }}
          if-no-files-found: error

  publish:
    if: github.event_name == 'push'
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: Publish with checksums
        working-directory: dist
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          cp ../packaging/rivulet.service ../packaging/Containerfile .
          sha256sum rivulet* Containerfile > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file ../CHANGELOG.md rivulet* Containerfile SHA256SUMS
