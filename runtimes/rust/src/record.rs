use std::collections::{BTreeMap, HashMap};

/// One field's value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    /// So is NaN, and so is `""` unless it is one of the field's categories.
    Missing,
    /// A number. As an id it must be whole and below 2^53.
    F64(f64),
    /// A number. As an id it must be whole and below 2^24.
    F32(f32),
    /// A number or an id.
    I64(i64),
    /// A number or an id.
    U64(u64),
    /// A category.
    Text(&'a str),
}

/// What a record may hold: numbers, booleans, strings, an `Option` of one, or a [`Value`].
pub trait ToValue {
    /// The value, which borrows its text.
    fn to_value(&self) -> Value<'_>;
}

macro_rules! numbers {
    ($variant:ident: $($number:ty),*) => {$(
        impl ToValue for $number {
            fn to_value(&self) -> Value<'_> {
                Value::$variant(*self as _)
            }
        }
        impl From<$number> for Value<'_> {
            fn from(number: $number) -> Self {
                Value::$variant(number as _)
            }
        }
    )*};
}
numbers!(F64: f64);
numbers!(F32: f32);
numbers!(I64: bool, i8, i16, i32, i64, isize);
numbers!(U64: u8, u16, u32, u64, usize);

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Value::Text(text)
    }
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Value::Missing, Into::into)
    }
}

impl ToValue for Value<'_> {
    fn to_value(&self) -> Value<'_> {
        *self
    }
}

impl ToValue for str {
    fn to_value(&self) -> Value<'_> {
        Value::Text(self)
    }
}

impl ToValue for String {
    fn to_value(&self) -> Value<'_> {
        Value::Text(self)
    }
}

impl<T: ToValue> ToValue for Option<T> {
    fn to_value(&self) -> Value<'_> {
        self.as_ref().map_or(Value::Missing, T::to_value)
    }
}

impl<T: ToValue + ?Sized> ToValue for &T {
    fn to_value(&self) -> Value<'_> {
        T::to_value(self)
    }
}

/// Values by field name: a map, a list of pairs, or a type of your own.
///
/// Fields that the model does not have are ignored. Of two with one name, the last counts.
/// For a sparse file, it holds just a sparse row's entries, and those of one numbered column add up.
///
/// ```
/// use gbdtlr::{Record, Value};
///
/// struct Ad {
///     id: u64,
///     bid: Option<f64>,
/// }
///
/// impl Record for Ad {
///     fn fields(&self) -> impl Iterator<Item = (&str, Value<'_>)> {
///         [("ad_id", self.id.into()), ("bid", self.bid.into())].into_iter()
///     }
/// }
/// ```
pub trait Record {
    /// Each field's name and value, in any order.
    fn fields(&self) -> impl Iterator<Item = (&str, Value<'_>)>;
}

macro_rules! pairs {
    ($([$($generics:tt)*] $record:ty),*) => {$(
        impl<K: AsRef<str>, V: ToValue, $($generics)*> Record for $record {
            fn fields(&self) -> impl Iterator<Item = (&str, Value<'_>)> {
                self.iter().map(|(name, value)| (name.as_ref(), value.to_value()))
            }
        }
    )*};
}
pairs!([] [(K, V)], [const N: usize] [(K, V); N], [] Vec<(K, V)>);
pairs!([S] HashMap<K, V, S>, [] BTreeMap<K, V>);

impl<R: Record + ?Sized> Record for &R {
    fn fields(&self) -> impl Iterator<Item = (&str, Value<'_>)> {
        R::fields(self)
    }
}
