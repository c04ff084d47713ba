//! Makes code of the rows in `primitive.rs`: the enumeration, a function of one lane for each, and
//! its methods.

macro_rules! or_unit {
    () => {
        ()
    };
    ($given:tt) => {
        $given
    };
}

/// A derived row is a simple one whose value is its formula's on one lane.
macro_rules! primitives {
    (simple {$($simple:tt)*} derived {$(
        $(#[$doc:meta])*
        $name:ident $method:ident($($argument:ident: $ty:tt),+) -> $output:ty = $formula:ident;
    )*}) => {
        primitives! {
            $($simple)*
            $(
                $(#[$doc])*
                $name $method($($argument: $ty),+) -> $output =
                    Scalar::from_bits(formula::$formula(&Lane, $(Scalar::to_bits($argument)),+));
            )*
        }

        impl Primitive {
            pub fn is_derived(self) -> bool {
                matches!(self, $(Self::$name)|*)
            }

            pub(super) fn expand(self, builder: &Builder, arguments: &[Value]) -> Value {
                match (self, arguments) {
                    $((Self::$name, &[$($argument),+]) => {
                        formula::$formula(builder, $($argument),+)
                    })*
                    _ => unreachable!("{self:?} has no formula"),
                }
            }
        }
    };
    ($(
        $(#[$doc:meta])*
        $name:ident $method:ident($a:ident: $ta:tt $(, $b:ident: $tb:tt $(, $c:ident: $tc:tt)?)?)
            -> $output:ty = $body:expr;
    )*) => {
        /// A function of up to three values, applied once if they are uniform and else per lane.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Primitive {
            $($(#[$doc])* $name,)*
        }

        impl Primitive {
            pub const ALL: &[Self] = &[$(Self::$name),*];

            /// The types of the three arguments, and of the result.
            pub fn signature(self) -> ([Type; 3], Type) {
                match self {$(Self::$name => (
                    [<$ta>::TYPE, <or_unit!($($tb)?)>::TYPE, <or_unit!($($($tc)?)?)>::TYPE],
                    <$output>::TYPE,
                ),)*}
            }

            /// Calls `visitor` with this primitive as a type.
            pub fn visit<V: Visitor>(self, visitor: V) -> V::Output {
                match self {$(
                    Self::$name => {
                        struct $name;
                        impl Function for $name {
                            type A = $ta;
                            type B = or_unit!($($tb)?);
                            type C = or_unit!($($($tc)?)?);
                            type Output = $output;

                            #[inline(always)]
                            fn call(
                                $a: Self::A,
                                or_unit!($($b)?): Self::B,
                                or_unit!($($($c)?)?): Self::C,
                            ) -> $output {
                                $body
                            }
                        }
                        visitor.visit::<$name>()
                    }
                )*}
            }
        }

        impl Builder {$(
            $(#[$doc])*
            pub fn $method(
                &self,
                $a: impl Operand $(, $b: impl Operand $(, $c: impl Operand)?)?
            ) -> Value {
                let arguments = [$a.value(self) $(, $b.value(self) $(, $c.value(self))?)?];
                self.apply(Primitive::$name, &arguments)
            }
        )*}

        /// The primitives, as a formula uses them.
        pub trait Arithmetic: Sized {
            type Value: Operand<Self>;

            fn constant<T: Scalar>(&self, number: T) -> Self::Value;
            $(fn $method(
                &self,
                $a: impl Operand<Self> $(, $b: impl Operand<Self> $(, $c: impl Operand<Self>)?)?
            ) -> Self::Value;)*
        }

        impl Arithmetic for Builder {
            type Value = Value;

            fn constant<T: Scalar>(&self, number: T) -> Value {
                self.constant_of(T::TYPE, number.to_bits())
            }

            $(fn $method(
                &self,
                $a: impl Operand $(, $b: impl Operand $(, $c: impl Operand)?)?
            ) -> Value {
                Builder::$method(self, $a $(, $b $(, $c)?)?)
            })*
        }

        impl Arithmetic for Lane {
            type Value = u64;

            #[inline(always)]
            fn constant<T: Scalar>(&self, number: T) -> u64 {
                number.to_bits()
            }

            $(#[inline(always)]
            fn $method(
                &self,
                $a: impl Operand<Self> $(, $b: impl Operand<Self> $(, $c: impl Operand<Self>)?)?
            ) -> u64 {
                let $a: $ta = Scalar::from_bits($a.value(self));
                $(let $b: $tb = Scalar::from_bits($b.value(self));
                $(let $c: $tc = Scalar::from_bits($c.value(self));)?)?
                <$output as Scalar>::to_bits($body)
            })*
        }
    };
}

pub(super) use {or_unit, primitives};
