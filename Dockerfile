FROM --platform=$BUILDPLATFORM golang:1.26-alpine AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION=dev
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath \
    -ldflags "-s -w -X github.com/warren/warren/internal/cli.version=$VERSION" -o /warren ./cmd/warren

# Alpine has the CA bundle that HTTPS needs, and the shell that CI systems expect.
FROM alpine:3.22
COPY --from=build /warren /usr/local/bin/warren
USER 65532:65532
WORKDIR /spec
ENTRYPOINT ["warren"]
