// RUN: xasc-opt %s -p asc-pool-buffers 2>&1 | filecheck %s

!whole = memref<256x128xf16, #asc.layout<(256:32), (16:2, 8:8192)>, #asc.l0a>

// CHECK:     remark: the buffers in L0A get no pool: %unread is not filled and then emptied
// CHECK-NOT: set_flag
func.func @unread() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  asc.launch cube %core to %c1 {
    %source = asc.alloc : memref<256x128xf16, #asc.layout<(256:32), (16:2, 8:8192)>, #asc.l1>
    %unread = asc.alloc : !whole
    asc.copy %source[%c0, %c0] to %unread[%c0, %c0] size [%c1, %c1]
    %other = asc.alloc : !whole
    asc.copy %source[%c0, %c0] to %other[%c0, %c0] size [%c1, %c1]
  }
  func.return
}
