# Publishes a tag such as v0.1.0. The jobs that run the project's code can only read, and the one
# that can write runs none of it.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions: {}

concurrency: release-${{ github.ref }}

defaults:
  run:
    shell: bash

jobs:
  packages:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: read
    outputs:
      version: ${{ steps.names.outputs.version }}
      image: ${{ steps.names.outputs.image }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Check that the tag is the version of every part
        id: names
        run: |
          version=${GITHUB_REF_NAME#v}
          expect() {
            grep --quiet --line-regexp --fixed-strings "$2" "$1" && return
            echo "::error file=$1::the tag $GITHUB_REF_NAME needs the line: $2"
            exit 1
          }
          expect Cargo.toml "version = \"$version\""
          expect sdk/python/pyproject.toml "version = \"$version\""
          expect charts/agentrun/Chart.yaml "version: $version"
          expect charts/agentrun/Chart.yaml "appVersion: $version"
          echo "version=$version" >>"$GITHUB_OUTPUT"
          echo "image=ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_OUTPUT"
      - name: Package the chart, with this release's image as its default
        id: chart
        env:
          VERSION: ${{ steps.names.outputs.version }}
          IMAGE: ${{ steps.names.outputs.image }}
        run: |
          sed --in-place -e '1,/^image:/{/^#/d}' \
            -e "s|^  repository: .*|  repository: $IMAGE|" -e "s|^  tag: .*|  tag: \"$VERSION\"|" \
            charts/agentrun/values.yaml
          helm lint --strict charts/agentrun
          helm package charts/agentrun --destination dist
          for crd in crds/*.yaml; do echo ---; cat "$crd"; done >dist/crds.yaml
      - name: Build the client's wheel
        run: python3 -m pip wheel --no-deps --wheel-dir dist ./sdk/python
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: files-packages
          path: dist
          if-no-files-found: error

  programs:
    needs: packages
    strategy:
      matrix:
        include:
          - {platform: linux-amd64, runner: ubuntu-24.04}
          - {platform: linux-arm64, runner: ubuntu-24.04-arm}
          - {platform: darwin-amd64, runner: macos-15-intel}
          - {platform: darwin-arm64, runner: macos-15}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/rust
      - name: Build the wheels, install them and run an agent
        run: make install-check
      - name: Keep the programs' wheel, and pack the same programs as an archive
        id: archive
        env:
          ARCHIVE: dist/agentrun-${{ needs.packages.outputs.version }}-${{ matrix.platform }}.tar.gz
        run: |
          mkdir dist
          cp target/dist/agentrun_operator-*.whl dist
          python3 -m zipfile --extract dist/*.whl unpacked
          chmod 755 unpacked/*.data/scripts/*
          tar -czf "$ARCHIVE" -C unpacked/*.data/scripts agentrun kubectl-agentrun
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: files-${{ matrix.platform }}
          path: dist
          if-no-files-found: error

  krew:
    needs: [packages, programs]
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: files-*
          path: dist
          merge-multiple: true
      - name: Write the plugin's manifest for krew
        id: manifest
        env:
          VERSION: ${{ needs.packages.outputs.version }}
        run: python3 packaging/krew.py "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" "$VERSION" dist >agentrun.yaml
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: files-krew
          path: agentrun.yaml
          if-no-files-found: error

  images:
    needs: packages
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Build the image
        env:
          TAG: ${{ needs.packages.outputs.image }}:${{ needs.packages.outputs.version }}-${{ matrix.arch }}
          ARCH: ${{ matrix.arch }}
        run: |
          docker build --tag "$TAG" --label "org.opencontainers.image.revision=$GITHUB_SHA" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
          docker run --rm "$TAG" --version
          docker save --output "$ARCH.tar" "$TAG"
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: image-${{ matrix.arch }}
          path: ${{ matrix.arch }}.tar
          if-no-files-found: error

  publish:
    needs: [packages, programs, krew, images]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
      packages: write
    env:
      VERSION: ${{ needs.packages.outputs.version }}
      IMAGE: ${{ needs.packages.outputs.image }}
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: files-*
          path: dist
          merge-multiple: true
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: image-*
          path: images
          merge-multiple: true
      - name: Push the image and the chart
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          tags=()
          for archive in images/*.tar; do
            tag=$IMAGE:$VERSION-$(basename "$archive" .tar)
            docker load --input "$archive"
            docker push "$tag"
            tags+=("$tag")
          done
          docker buildx imagetools create --tag "$IMAGE:$VERSION" "${tags[@]}"
          helm push "dist/agentrun-$VERSION.tgz" "oci://$IMAGE/charts"
      - name: Create the release
        env:
          GH_TOKEN: ${{ github.token }}
        working-directory: dist
        run: |
          sums=$(sha256sum -- *)
          echo "$sums" >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes -- *
