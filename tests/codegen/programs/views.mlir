// One buffer, seen in many ways.

!any = memref<?x?xi32, strided<[?, ?], offset: ?>>

memref.global "private" @counter : memref<i32> = dense<40>

func.func private @show(%m: !any) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = memref.dim %m, %c0 : !any
  %columns = memref.dim %m, %c1 : !any
  scf.for %i = %c0 to %rows step %c1 {
    scf.for %j = %c0 to %columns step %c1 {
      %x = memref.load %m[%i, %j] : !any
      vector.print %x : i32 punctuation <comma>
    }
    vector.print punctuation <newline>
  }
  vector.print str "--\n"
  return
}

func.func private @regroup(%m: memref<?x?x?xi32>, %n: index) {
  %flat = memref.collapse_shape %m [[0, 1, 2]] : memref<?x?x?xi32> into memref<?xi32>
  %wide = memref.expand_shape %flat [[0, 1]] output_shape [%n, 8] : memref<?xi32> into memref<?x8xi32>
  %any = memref.cast %wide : memref<?x8xi32> to !any
  call @show(%any) : (!any) -> ()
  %odd = memref.reinterpret_cast %flat to offset: [%n], sizes: [2, %n], strides: [%n, 2]
    : memref<?xi32> to memref<2x?xi32, strided<[?, 2], offset: ?>>
  %other = memref.cast %odd : memref<2x?xi32, strided<[?, 2], offset: ?>> to !any
  call @show(%other) : (!any) -> ()
  return
}

func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %c24 = arith.constant 24 : index
  %fresh = memref.alloc() {alignment = 64} : memref<24xi32>
  %line = memref.assume_alignment %fresh, 64 : memref<24xi32>
  %counter = memref.get_global @counter : memref<i32>
  scf.for %i = %c0 to %c24 step %c1 {
    %n = memref.load %counter[] : memref<i32>
    %one = arith.constant 1 : i32
    %next = arith.addi %n, %one : i32
    memref.store %next, %counter[] : memref<i32>
    memref.store %n, %line[%i] : memref<24xi32>
  }

  %cube = memref.expand_shape %line [[0, 1, 2]] output_shape [2, 3, 4] : memref<24xi32> into memref<2x3x4xi32>
  %rank = memref.rank %cube : memref<2x3x4xi32>
  vector.print %rank : index
  %open = memref.cast %cube : memref<2x3x4xi32> to memref<?x?x?xi32>
  call @regroup(%open, %c3) : (memref<?x?x?xi32>, index) -> ()

  %part = memref.subview %cube[0, 0, 1] [2, 3, 2] [1, 1, 2]
    : memref<2x3x4xi32> to memref<2x3x2xi32, strided<[12, 4, 2], offset: 1>>
  %rows = memref.collapse_shape %part [[0, 1], [2]]
    : memref<2x3x2xi32, strided<[12, 4, 2], offset: 1>> into memref<6x2xi32, strided<[4, 2], offset: 1>>
  %turned = memref.transpose %rows (i, j) -> (j, i)
    : memref<6x2xi32, strided<[4, 2], offset: 1>> to memref<2x6xi32, strided<[2, 4], offset: 1>>
  %a = memref.cast %turned : memref<2x6xi32, strided<[2, 4], offset: 1>> to !any
  call @show(%a) : (!any) -> ()

  %copy = memref.alloca() : memref<2x6xi32>
  memref.copy %turned, %copy : memref<2x6xi32, strided<[2, 4], offset: 1>> to memref<2x6xi32>
  %row = memref.subview %copy[%c1, 0] [1, 6] [1, 1] : memref<2x6xi32> to memref<6xi32, strided<[1], offset: ?>>
  %split = memref.expand_shape %row [[0, 1]] output_shape [3, 2]
    : memref<6xi32, strided<[1], offset: ?>> into memref<3x2xi32, strided<[2, 1], offset: ?>>
  %b = memref.cast %split : memref<3x2xi32, strided<[2, 1], offset: ?>> to !any
  call @show(%b) : (!any) -> ()

  %steps = arith.constant dense<[7, 0, -2, 3]> : vector<4xi32>
  %three = vector.constant_mask [3] : vector<4xi1>
  %rest = arith.constant dense<-1> : vector<4xi32>
  %picked = vector.gather %line[%c3] [%steps], %three, %rest
    : memref<24xi32>, vector<4xi32>, vector<4xi1>, vector<4xi32> into vector<4xi32>
  vector.print %picked : vector<4xi32>
  vector.scatter %copy[%c0, %c3] [%steps], %three, %rest : memref<2x6xi32>, vector<4xi32>, vector<4xi1>, vector<4xi32>
  %c = memref.cast %copy : memref<2x6xi32> to !any
  call @show(%c) : (!any) -> ()
  memref.dealloc %fresh : memref<24xi32>
  return
}
