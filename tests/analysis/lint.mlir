// RUN: not xasc lint %s 2>&1 | filecheck %s

!reg = !ascv.reg<f32>

func.func @loop_rules(%x: memref<4096xf32, #asc.ub>, %n: index, %flag: i1) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c4 = arith.constant 4 : index
  %c256 = arith.constant 256 : index
  %c1024 = arith.constant 1024 : index
  asc.vf {
    // CHECK: lint.mlir:[[# @LINE + 1]]:5: warning: not a Hardware Loop: the loop does not start at 0; run asc-nest-loops [loop-start]
    scf.for %i = %c1 to %c4 step %c1 {
    }
    // CHECK-NEXT: :[[# @LINE + 1]]:5: warning: {{.*}} does not step by 1; run asc-nest-loops [loop-step]
    scf.for %i = %c0 to %c4 step %c2 {
    }
    // CHECK-NEXT: :[[# @LINE + 1]]:5: warning: {{.*}} 16-bit counter; bound it with asc.assume, or split the loop [loop-counter]
    scf.for %i = %c0 to %n step %c1 {
    }
    // CHECK-NEXT: :[[# @LINE + 1]]:5: warning: {{.*}} heads 5 levels, and only 4 can nest; {{.*}} [loop-depth]
    scf.for %a = %c0 to %c2 step %c1 {
      scf.for %b = %c0 to %c2 step %c1 {
        scf.for %c = %c0 to %c2 step %c1 {
          scf.for %d = %c0 to %c2 step %c1 {
            scf.for %e = %c0 to %c2 step %c1 {
            }
          }
        }
      }
    }
    scf.for %i = %c0 to %c4 step %c1 {
      // CHECK-NEXT: :[[# @LINE + 1]]:7: warning: {{.*}} scf.if is a run-time branch; run asc-nest-loops [loop-branch]
      scf.if %flag {
      }
      // CHECK-NEXT: :[[# @LINE + 1]]:7: warning: {{.*}} arith.minsi is a scalar choice {{.*}} [loop-branch]
      %least = arith.minsi %i, %n : index
      // CHECK-NEXT: :[[# @LINE + 1]]:7: warning: {{.*}} arith.remui rebuilds an index from the counter; run asc-nest-loops [loop-division]
      %odd = arith.remui %i, %c2 : index
      %word = arith.index_cast %i : index to i32
      // CHECK-NEXT: :[[# @LINE + 1]]:7: error: arith.sitofp is scalar float work {{.*}} [loop-scalar-float]
      %float = arith.sitofp %word : i32 to f32
      // This one folds to i * 256.
      %far = arith.muli %i, %c1024 : index
      %near = arith.divui %far, %c4 : index
    }
    ascv.loop %i to %c4 {
      %square = arith.muli %i, %i : index
      %at = arith.muli %square, %c256 : index
      // CHECK-NEXT: :[[# @LINE + 1]]:7: warning: {{.*}} not a sum of counters times fixed strides; {{.*}} [loop-address]
      %v = ascv.load_align %x + %at : !reg
    }
    // CHECK-NEXT: :[[# @LINE + 1]]:5: warning: {{.*}} write an scf.for [loop-while]
    scf.while () : () -> () {
      scf.condition(%flag)
    } do {
      scf.yield
    }
  }
  func.return
}

func.func @accesses(%x: memref<64x64xf32, #asc.ub>, %l1: memref<64xf32, #asc.l1>,
                    %tiled: memref<64xf32, #asc.layout<(4:4, 16:32)>, #asc.ub>, %n: index) {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c16 = arith.constant 16 : index
  asc.vf {
    %all = ascv.create_mask b32 all
    // CHECK-NEXT: :[[# @LINE + 1]]:5: error: the address in %x is not always a multiple of 32 B{{.*}} [misaligned]
    %a = ascv.load_align %x + %c16 : !reg
    // CHECK-NEXT: :[[# @LINE + 1]]:5: warning: the address in %x may not be a multiple of 32 B{{.*}} [misaligned]
    %b = ascv.load %x[%c0, %n:] : !reg
    %one = ascv.load_align broadcast %x + %c16 : !reg
    // CHECK-NEXT: :[[# @LINE + 1]]:5: error: no instruction makes this access: {{.*}} [access-shape]
    %uneven = ascv.load %tiled[%c0] : !reg
    // CHECK-NEXT: :[[# @LINE + 1]]:5: warning: a pitch of 256 B costs this access to %x 56 more cycles than 288 B would; {{.*}} [bank-conflict]
    %c = ascv.load %x[%c0:, %c0] : !reg
    %d = ascv.load_blocks %x + %c0 stride %c2, %all : !reg
    %e = ascv.load_blocks %x + %c0 stride %c0, %all : !reg
    ascv.store_blocks %a, %x + %c0 stride %c3, %all
    // CHECK-NEXT: :[[# @LINE + 1]]:5: warning: block stride 2 makes this access to %x take 2 cycles in place of 1; pad the stride to be odd [bank-conflict]
    ascv.store_blocks %a, %x + %c0 stride %c2, %all
    // CHECK-NEXT: :[[# @LINE + 1]]:5: warning: a run-time block stride can make this access to %x take 8 cycles
    ascv.store_blocks %a, %x + %c0 stride %n, %all
  }
  asc.pipe_barrier all
  // CHECK-NEXT: :[[# @LINE + 1]]:3: error: the address in %l1 is not always a multiple of 32 B
  asc.data_copy %x + %c0 to %l1 + %c16 bursts %c2 length %c2 src_gap %c0 dst_gap %c0
  func.return
}

func.func @race(%x: memref<64xf32, #asc.ub>, %s: f32) {
  %c0 = arith.constant 0 : index
  asc.vf {
    %all = ascv.create_mask b32 all
    %splat = ascv.duplicate %s : !reg
    ascv.store_align %splat, %x + %c0, %all
    // CHECK-NEXT: :[[# @LINE + 1]]:5: warning: accesses may race without `asc.barrier store -> load` here; run asc-insert-barriers [missing-barrier]
    %v = ascv.load_align %x + %c0 : !reg
  }
  func.return
}

func.func @overflow(%scores: memref<128x256xf32, #asc.ub>) {
  // CHECK-NEXT: :[[# @LINE + 1]]:3: error: the buffers take 262,144 B of UB, which has 253,952 B to use; shrink a tile or drop a buffer to free 8,192 B [ub-overflow]
  %twin = asc.alloc : memref<128x256xf32, #asc.ub>
  // CHECK-NEXT: %scores 131,072 B at 0
  // CHECK-NEXT: %twin 131,072 B at 131,072
  // CHECK-NEXT: they fit if
  func.return
}

// CHECK-NEXT: errors: 5, warnings: 14
