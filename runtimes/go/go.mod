module gbdtlr

go 1.22

require (
	github.com/ebitengine/purego v0.10.2
	github.com/yalue/onnxruntime_go v1.38.0
	golang.org/x/sys v0.30.0
)
