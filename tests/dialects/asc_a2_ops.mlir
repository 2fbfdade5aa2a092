// RUN: ROUNDTRIP

builtin.module attributes {asc.chip = "ascend910b"} {
  func.func @loads(%n: index) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    asc.launch cube %core to %c1 {
      %l1 = asc.alloc : memref<1024xf32, #asc.l1>
      %l0 = asc.alloc : memref<1024xf32, #asc.l0a>
      // CHECK:      asc.load_fractals %l1 + %c0 to %l0 + %c0 repeats %n src_stride %c1 dst_gap %c0
      // CHECK-NEXT: asc.load_squares %l1 + %c0 to %l0 + %c0 repeats %n src_stride %c1 dst_gap %c0 fractal_gap %c1
      asc.load_fractals %l1 + %c0 to %l0 + %c0 repeats %n src_stride %c1 dst_gap %c0
      asc.load_squares %l1 + %c0 to %l0 + %c0 repeats %n src_stride %c1 dst_gap %c0 fractal_gap %c1
    }
    func.return
  }
}
