# Builds one example into an image. From the top of the checkout:
#   docker build -f examples/Dockerfile -t nodekit-nodeagent .
#   docker build -f examples/Dockerfile -t nodekit-oomwatch --build-arg EXAMPLE=oomwatch .
FROM golang:1.27 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG EXAMPLE=nodeagent
RUN CGO_ENABLED=0 go build -trimpath -ldflags=-s -o /out/example "./examples/$EXAMPLE"

FROM scratch
COPY --from=build /out/example /example
USER 65532
ENTRYPOINT ["/example"]
