// softmax(x * w), by rows.
func.func @main(%x: tensor<128x256xf16>, %w: tensor<256x64xf16>) -> tensor<128x64xf32> {
  %zero = arith.constant dense<0.0> : tensor<128x64xf32>
  %product = linalg.matmul ins(%x, %w : tensor<128x256xf16>, tensor<256x64xf16>)
                           outs(%zero : tensor<128x64xf32>) -> tensor<128x64xf32>
  %empty = tensor.empty() : tensor<128x64xf32>
  %result = linalg.softmax dimension(1) ins(%product : tensor<128x64xf32>)
                           outs(%empty : tensor<128x64xf32>) -> tensor<128x64xf32>
  return %result : tensor<128x64xf32>
}
