module gbdtlr

go 1.22

require github.com/yalue/onnxruntime_go v1.38.0
