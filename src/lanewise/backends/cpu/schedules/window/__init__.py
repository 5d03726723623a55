"""The Window pattern: depthwise convolution and pooling."""
